apiVersion: v2
name: probe
version: 1.0.0
description: Shows its values in a ConfigMap, and fails in the ways that they ask for.
