image:
  registry: unset.invalid
  repository: unset
  tag: test
port: 80
