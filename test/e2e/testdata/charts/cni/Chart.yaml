apiVersion: v2
name: cni
version: 1.0.0
description: A pod network for one node, from the bridge and host-local plugins.
