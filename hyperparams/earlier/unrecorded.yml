# Presets as they were in the releases whose studies, benchmarks and ledgers did not record their presets.
# Those go on with these settings. When you first change an entry of those releases, copy it here.
{}
