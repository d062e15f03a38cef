"""What `train` runs: one module for each `config.experiment`, with `run(config, workdir)`."""
