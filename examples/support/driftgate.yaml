contracts:
  - contracts/*.yaml
