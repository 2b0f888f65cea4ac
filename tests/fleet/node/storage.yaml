# The Postgres and the bucket that the chart expects its user to have.
apiVersion: v1
kind: Pod
metadata: { name: postgres, labels: { app: postgres } }
spec:
  securityContext: { fsGroup: 999 }
  containers:
    - name: postgres
      image: localhost/postgres:latest
      imagePullPolicy: Never
      args: [--ssl=on, --ssl_cert_file=/tls/tls.crt, --ssl_key_file=/tls/tls.key]
      envFrom: [{ secretRef: { name: storage } }]
      readinessProbe: { tcpSocket: { port: 5432 }, periodSeconds: 1 }
      volumeMounts: [{ name: tls, mountPath: /tls }]
  volumes: [{ name: tls, secret: { secretName: postgres-tls, defaultMode: 0640 } }]
---
apiVersion: v1
kind: Service
metadata: { name: postgres }
spec: { selector: { app: postgres }, ports: [{ port: 5432 }] }
---
apiVersion: v1
kind: Pod
metadata: { name: s3, labels: { app: s3 } }
spec:
  containers:
    - name: s3
      image: localhost/kiln-s3:new
      envFrom: [{ secretRef: { name: storage } }]
      env: [{ name: MINIO_BROWSER, value: "off" }, { name: MINIO_UPDATE, value: "off" }]
      readinessProbe: { httpGet: { path: /minio/health/cluster, port: 9000 }, periodSeconds: 1 }
---
apiVersion: v1
kind: Service
metadata: { name: s3 }
spec: { selector: { app: s3 }, ports: [{ port: 9000 }] }
