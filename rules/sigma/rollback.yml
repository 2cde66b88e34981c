title: siemguard model rolled back
id: 3119ef02-a679-5dd8-a33a-75275b5f5287
status: experimental
description: >-
  The daemon or a person put an earlier model back. Check the labels that the withdrawn model learnt
  from.
logsource:
  product: siemguard
detection:
  selection:
    event.dataset: siemguard.model
    event.action: model-rolled-back
  condition: selection
falsepositives:
  - A rollback that an operator meant
level: medium
