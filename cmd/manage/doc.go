// Package manage has the commands for daily work: status, doctor, check, flows, images and kubeconfig.
package manage
