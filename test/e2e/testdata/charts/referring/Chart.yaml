apiVersion: v2
name: referring
version: 1.0.0
description: Has its schema on the lab's gateway.
