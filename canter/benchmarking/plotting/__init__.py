"""`canter plot FOLDER`: the curves of the runs in some folders, with a band over the seeds of each method."""
