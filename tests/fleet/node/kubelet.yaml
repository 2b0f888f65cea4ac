apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 10.200.0.1
authentication: { x509: { clientCAFile: /etc/kubernetes/pki/ca.crt } }
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
clusterDNS: [10.200.0.1]
clusterDomain: cluster.local
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volume-plugins
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
# The disk is the whole machine's, and an image that was collected could not be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: { nodefs.available: 100Mi }
