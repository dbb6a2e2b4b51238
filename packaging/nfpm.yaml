# scripts/release.sh sets the variables.
name: knarr
arch: ${PACKAGE_ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
section: admin
maintainer: The knarr maintainers
description: Kubernetes in one binary
license: Apache-2.0
depends: [nftables]
umask: 0o022
contents:
  - {src: "${PACKAGE_BINARY}", dst: /usr/bin/knarr, expand: true, file_info: {mode: 0o755}}
  - {src: LICENSE, dst: /usr/share/doc/knarr/copyright, file_info: {mode: 0o644}}
  - {src: NOTICE, dst: /usr/share/doc/knarr/NOTICE, file_info: {mode: 0o644}}
scripts:
  postinstall: packaging/postinstall.sh
  preremove: packaging/preremove.sh
rpm:
  buildhost: localhost
