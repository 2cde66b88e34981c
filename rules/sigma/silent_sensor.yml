title: siemguard heartbeat
id: 8f4e82a6-ad37-541e-abeb-b1c3b5ba6424
name: siemguard_heartbeat
status: experimental
description: Each input of a running sensor sends one a minute.
logsource:
  product: siemguard
detection:
  selection:
    event.dataset: siemguard.heartbeat
  condition: selection
level: informational
---
title: siemguard silent sensor
id: 41ee4e53-76c7-5637-a183-62ef7110ed2c
status: experimental
description: >-
  A sensor has missed a third of an input's heartbeats. Sigma cannot ask for absence, so this finds
  the window in which they stop, and needs a backend whose window slides.
correlation:
  type: event_count
  rules:
    - siemguard_heartbeat
  group-by:
    - observer.hostname
    - siemguard.input
  timespan: 30m
  condition:
    lte: 20
falsepositives:
  - A sensor that has just started, was retired, or was stopped for maintenance
level: high
