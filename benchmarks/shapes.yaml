# Races beyond the eight cases, named SCENE-LABEL. Each holds a behavior's settings, most of them modelled on one of
# ML-Agents' own examples. max_steps gives ML-Agents about 20 seconds on two cores.
trio-ppo:
  about: Three behaviors that decide at different rates
  hyperparameters: {batch_size: 128, buffer_size: 2048}
  network_settings: {hidden_units: 256}
  max_steps: 8500
tasks-ppo:
  about: Hybrid actions, and one of four goals
  hyperparameters: {batch_size: 256, buffer_size: 2048}
  max_steps: 9000
targets-ppo:
  about: Hybrid actions, and a continuous goal
  hyperparameters: {batch_size: 256, buffer_size: 2048}
  max_steps: 9000
grid-ppo:
  about: A 5 x 40 x 40 float grid
  hyperparameters: {batch_size: 1024, buffer_size: 4096}
  network_settings: {hidden_units: 256, num_layers: 1}
  max_steps: 9000
grid-dense:
  about: The same, with `fully_connected`
  hyperparameters: {batch_size: 256, buffer_size: 2048}
  network_settings: {vis_encode_type: fully_connected}
  max_steps: 9000
board-ppo:
  about: "`match3`, in batches of 16"
  hyperparameters: {batch_size: 16, buffer_size: 120}
  network_settings: {hidden_units: 256, num_layers: 4, normalize: true, vis_encode_type: match3}
  time_horizon: 16
  max_steps: 3000
camera-ppo:
  about: Cameras whose pictures never repeat
  hyperparameters: {batch_size: 64, buffer_size: 1024}
  time_horizon: 32
  max_steps: 5500
camera-nature:
  about: The same, with `nature_cnn`
  hyperparameters: {batch_size: 64, buffer_size: 1024}
  network_settings: {vis_encode_type: nature_cnn}
  time_horizon: 32
  max_steps: 3500
camera-resnet:
  about: The same, with `resnet`
  hyperparameters: {batch_size: 64, buffer_size: 256}
  network_settings: {vis_encode_type: resnet}
  time_horizon: 16
  max_steps: 700
camera-sac:
  about: SAC with cameras
  trainer_type: sac
  hyperparameters: {batch_size: 128, buffer_size: 50000, steps_per_update: 10}
  network_settings: {num_layers: 1}
  time_horizon: 5
  max_steps: 800
sorter-ppo:
  about: Attention over 20 entities
  hyperparameters: {batch_size: 512, buffer_size: 2048}
  max_steps: 7000
rays-sac:
  about: SAC with discrete actions
  trainer_type: sac
  hyperparameters: {batch_size: 128, buffer_size: 50000, steps_per_update: 10}
  network_settings: {hidden_units: 256}
  max_steps: 12000
rays-sac-memory:
  about: SAC with memory, in sequences of 64
  trainer_type: sac
  hyperparameters: {batch_size: 512, buffer_size: 50000, steps_per_update: 10}
  network_settings: {memory: {sequence_length: 64, memory_size: 128}}
  max_steps: 4000
rays-memory:
  about: PPO with memory, in sequences of 64
  hyperparameters: {batch_size: 128, buffer_size: 1024}
  network_settings: {memory: {sequence_length: 64, memory_size: 128}}
  max_steps: 20000
rays-gail:
  about: GAIL and cloning
  hyperparameters: {batch_size: 128, buffer_size: 2048}
  network_settings: {hidden_units: 256}
  reward_signals: {extrinsic: {}, gail: {strength: 0.01, demo_path: DEMO}}
  behavioral_cloning: {demo_path: DEMO, strength: 0.5}
  max_steps: 16000
rays-curiosity:
  about: Curiosity, with 2 x 512 units
  hyperparameters: {batch_size: 128, buffer_size: 2048}
  network_settings: {hidden_units: 512}
  reward_signals: {extrinsic: {}, curiosity: {strength: 0.02, network_settings: {hidden_units: 256}}}
  max_steps: 14000
rays-rnd:
  about: RND, and `shared_critic`
  hyperparameters: {batch_size: 128, buffer_size: 2048, shared_critic: true}
  reward_signals: {extrinsic: {}, rnd: {strength: 0.01, network_settings: {hidden_units: 64, num_layers: 3}}}
  max_steps: 30000
rays-odd:
  about: Batches of 37 from a buffer of 1,013
  hyperparameters: {batch_size: 37, buffer_size: 1013, num_epoch: 5}
  network_settings: {hidden_units: 100}
  time_horizon: 23
  max_steps: 18000
walker-wide:
  about: 3 x 512 units
  hyperparameters: {batch_size: 2048, buffer_size: 10240}
  network_settings: {hidden_units: 512, num_layers: 3, normalize: true}
  time_horizon: 1000
  max_steps: 23000
walker-sac:
  about: SAC with 3 x 512 units
  trainer_type: sac
  hyperparameters: {batch_size: 256, buffer_size: 100000, steps_per_update: 20}
  network_settings: {hidden_units: 512, num_layers: 3, normalize: true}
  time_horizon: 1000
  max_steps: 5000
soccer-poca:
  about: MA-POCA and self-play, with 2 x 512 units
  trainer_type: poca
  hyperparameters: {batch_size: 1024, buffer_size: 2048}
  network_settings: {hidden_units: 512}
  self_play: {save_steps: 2000, swap_steps: 1000, team_change: 100000}
  max_steps: 5000
