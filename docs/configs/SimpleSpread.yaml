behaviors:
  agent:
    trainer_type: poca
    max_steps: 150_000
    summary_freq: 15_000
    time_horizon: 25
    hyperparameters: {batch_size: 512, buffer_size: 2400, num_epoch: 4, learning_rate: 0.002, beta: 0.005, lambd: 0.8}
    network_settings: {hidden_units: 64, normalize: true}
    reward_signals:
      extrinsic: {gamma: 0.9, strength: 0.2}
env_settings:
  num_areas: 16
