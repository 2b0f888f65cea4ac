# A farm with every optional part: helm install farm deploy/helm/kiln --values THIS_FILE
coordinator:
  settings: { keep_jobs: 90days, max_children: 1000000 }

pools:
  default:
    autoscaling: { enabled: true, maxReplicas: 200 }
  features:
    replicas: 0
    resources:
      limits: { cpu: 16, memory: 64Gi }
    labels: { disk: nvme, generation: "5" }
    tools: { sort: /usr/bin/sort }
    datasets:
      papers: { persistentVolumeClaim: { claimName: papers } }
    seccompProfile: kiln/io-uring.json
    nodeSelector: { storage: nvme }
    tolerations: [{ key: storage, operator: Exists }]

networkPolicy:
  workerEgress:
    - ports: [{ port: 443 }]

ingress:
  enabled: true
  className: nginx
  host: kiln.example.com
  tlsSecret: kiln-public
  annotations:
    nginx.ingress.kubernetes.io/backend-protocol: GRPCS
    nginx.ingress.kubernetes.io/proxy-body-size: "0"

serviceMonitor:
  enabled: true
  labels: { release: prometheus }
