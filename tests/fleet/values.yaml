# What every release in the tests has. The requests are small, so that all the pods fit on two cores.
images:
  coordinator: { repository: localhost/kiln-coordinator }
  worker: { repository: localhost/kiln-worker }
  pullPolicy: Never
store:
  endpoint: http://s3.default.svc:9000
coordinator:
  resources: { requests: { cpu: 10m } }
  volumes: [{ name: postgres, secret: { secretName: kiln-database, items: [{ key: ca.crt, path: ca.crt }] } }]
  volumeMounts: [{ name: postgres, mountPath: /etc/postgres }]
poolDefaults:
  resources:
    requests: { cpu: 10m, memory: 64Mi }
    limits: { cpu: 1, memory: 2Gi }
  graceSeconds: 10
  workSize: 1Gi
