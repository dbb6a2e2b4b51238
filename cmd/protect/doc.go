// Package protect has the commands for a cluster's backups, tokens, certificates and encryption keys.
package protect
