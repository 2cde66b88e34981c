# Add one of these to /etc/logstash/pipelines.yml.
- pipeline.id: siemguard-syslog
  path.config: "/etc/logstash/siemguard/{syslog,output}.conf"
  queue.type: persisted # siemguard does not resend what Logstash has read
  dead_letter_queue.enable: true

- pipeline.id: siemguard-file
  path.config: "/etc/logstash/siemguard/{file,output}.conf"
  queue.type: persisted
  dead_letter_queue.enable: true
