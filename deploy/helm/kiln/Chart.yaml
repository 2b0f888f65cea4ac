apiVersion: v2
name: kiln
description: A job farm for ML-compiler and accelerator engineers
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
