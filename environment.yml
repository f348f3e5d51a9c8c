# Canter with conda-forge's PyBullet and CPU build of torch, so that nothing is compiled. See docs/install.md.
name: canter
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pybullet=3.25
  - pytorch-cpu=2.13
  - pip
  - pip:
      - -e .
