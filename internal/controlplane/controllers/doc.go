// Package controllers holds knarr's small controllers that follow the cluster's Nodes.
package controllers
