apiVersion: v2
name: cameo
description: An ONNX inference server
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
