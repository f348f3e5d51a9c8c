"""Where many runs execute: in long-lived processes here, or as tasks on a Ray cluster."""
