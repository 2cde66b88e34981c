title: siemguard lasting drift
id: cf24a2a4-eabf-5bf4-b8f6-34d5ecab7998
status: experimental
description: >-
  An input's traffic has been unlike the model's reference for six hours, so its risks may be off.
  Label a review queue, or check the exporter.
logsource:
  product: siemguard
detection:
  selection:
    event.dataset: siemguard.drift
    siemguard.drift.state: drifted
    siemguard.drift.lasted|gte: 21600
  condition: selection
falsepositives:
  - A planned change to the network
level: medium
