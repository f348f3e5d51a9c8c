"""Pulls agents from the Hugging Face Hub, and pushes them to it."""
