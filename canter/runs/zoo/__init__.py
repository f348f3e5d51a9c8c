"""The files of RL Zoo's runs."""
