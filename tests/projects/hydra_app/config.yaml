model:
  _target_: cli_app.model.Regression
  broken_rank: -1
trainer:
  accelerator: cpu
  devices: 2
  strategy: ddp
  max_epochs: 1
