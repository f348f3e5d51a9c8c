"""Opens `hf:ORG/NAME` as a run. It is below `canter.hub`, which pulls and pushes, since every layer opens runs."""
