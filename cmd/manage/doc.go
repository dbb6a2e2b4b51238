// Package manage has the commands for daily work: status, doctor, check, images and kubeconfig.
package manage
