# The package is named caddy, so that installing it is an upgrade of that package. Under another name it
# would leave the old one "removed", and purging that deletes the Caddyfile and every certificate.
# The epoch keeps apt from replacing it with a newer Caddy that has no botgate.
name: caddy
epoch: "1"
version: ${PACKAGE_VERSION}
version_schema: none
arch: ${ARCH}
section: httpd
maintainer: The botgate project
homepage: https://github.com/botgate/botgate
license: Apache-2.0
description: |-
  Caddy web server, with the botgate module
  botgate keeps a site usable under a swarm of scrapers, proves which bots are
  real, and holds them to robots.txt.
provides: [botgate]
depends: [passwd, init-system-helpers]
recommends: [ca-certificates]

contents:
  - {src: "${BINARY}", dst: /usr/bin/caddy, expand: true, file_info: {mode: 0755}}
  - {src: "${SHARE}", dst: /usr/share/botgate, type: tree, expand: true}
  - {src: packaging/debian/caddy.service, dst: /usr/lib/systemd/system/caddy.service, file_info: {mode: 0644}}
  - {src: packaging/debian/caddy-api.service, dst: /usr/lib/systemd/system/caddy-api.service, file_info: {mode: 0644}}
  - {dst: /etc/caddy, type: dir}
  # postinst copies this to /etc/caddy if there is none. As a conffile, it would ask to replace the owner's.
  - {src: packaging/debian/Caddyfile, dst: /usr/share/botgate/Caddyfile.default, file_info: {mode: 0644}}
  - {src: packaging/debian/index.html, dst: /usr/share/caddy/index.html, file_info: {mode: 0644}}
  - {src: LICENSE, dst: /usr/share/doc/caddy/copyright, file_info: {mode: 0644}}

scripts:
  postinstall: packaging/debian/postinst
  preremove: packaging/debian/prerm
  postremove: packaging/debian/postrm
