contracts:
  - contracts/*.yaml
agents:
  support: agent.yaml
