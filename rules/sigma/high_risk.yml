title: siemguard high-risk network alert
id: 7b81e0c9-2f85-5a99-9532-478a48368b30
status: experimental
description: >-
  The model gives a flow a risk of at least 0.9, and its behaviour, direction and assets make the
  incident high or critical.
logsource:
  product: siemguard
detection:
  selection:
    event.dataset: siemguard.alert
    event.kind: alert
    event.severity|gte: 73
    event.risk_score|gte: 90
  condition: selection
falsepositives:
  - Vulnerability scanners and load tests that have no suppression
level: high
