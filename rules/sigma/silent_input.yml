title: siemguard silent input
id: d46c89ea-bc85-5e09-bb0f-0604e944eec5
status: experimental
description: >-
  A sensor is running, but one of its inputs has given no record for fifteen minutes.
logsource:
  product: siemguard
detection:
  selection:
    event.dataset: siemguard.heartbeat
    siemguard.health.last_record_age|gte: 900
  condition: selection
falsepositives:
  - A quiet link, or logs that arrive in hourly files
level: high
