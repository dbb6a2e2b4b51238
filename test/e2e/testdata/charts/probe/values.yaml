# Each entry becomes a key of the ConfigMap, as JSON.
show: {origin: chart}
# An image makes a Deployment, whose selector cannot be changed.
image: ""
selector: first
# claim makes a PersistentVolumeClaim, which the Deployment uses.
claim: false
# failure stops the rendering with this message.
failure: ""
# badHook fails an install or upgrade after the objects have been applied.
badHook: false
# hang names a hook that never ends. With hangOnce, the next attempt leaves it out.
hang: ""
hangOnce: false
# farewell names a ConfigMap that a hook makes before an uninstall.
farewell: ""
# extra lists more objects to render.
extra: []
