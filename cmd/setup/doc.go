// Package setup has the commands that install, configure, upgrade, stop and remove knarr on a host.
package setup
