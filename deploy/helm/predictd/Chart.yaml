apiVersion: v2
name: predictd
description: A model server whose replicas share nothing but the model repository
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
