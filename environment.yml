# conda env create -f environment.yml && conda activate treereduce
name: treereduce
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - anywidget
  - cloudpickle
  - ipykernel
  - ipyparallel
  - ipywidgets
  - jupyterlab
  - nbformat
  - numba
  - numpy
  - pandas
  - platformdirs
  - plotly
  - psutil
  - pyarrow
  - pyzmq
  - tqdm
  - typer
  - pip
  - pip: # treereduce itself, with CleverCSV and the least versions that pyproject.toml states
      - .
