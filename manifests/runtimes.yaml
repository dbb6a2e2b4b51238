# A node has the handler of each class whose program it has found.
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: crun}, handler: crun}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: nvidia}, handler: nvidia}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: nvidia-cdi}, handler: nvidia-cdi}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: nvidia-experimental}, handler: nvidia-experimental}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: lunatic}, handler: lunatic}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: slight}, handler: slight}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: spin}, handler: spin}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: wasmedge}, handler: wasmedge}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: wasmer}, handler: wasmer}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: wasmtime}, handler: wasmtime}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: wws}, handler: wws}
