apiVersion: v2
name: traefik
description: Stands in for Traefik's chart, with the values and labels that the packaged HelmChart relies on
version: 0.0.0
