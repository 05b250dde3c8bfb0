apiVersion: v2
name: app
version: 1.0.0
dependencies:
  - {name: nexcached, version: 0.1.0, condition: nexcached.enabled}
