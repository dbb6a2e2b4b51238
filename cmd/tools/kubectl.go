package tools

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	_ "k8s.io/client-go/plugin/pkg/client/auth" // for kubeconfigs with an auth-provider
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/component-base/cli"
	"k8s.io/component-base/logs"
	"k8s.io/kubectl/pkg/cmd"
	"k8s.io/kubectl/pkg/cmd/util"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/shell"
	"knarr/internal/host/datadir"
	"knarr/pkg/daemons/config"
)

// runKubectl runs kubectl, which prints its own errors and exits on them.
func runKubectl(arguments []string) error {
	if err := preferLocalCluster(arguments); err != nil {
		return err
	}
	// kubectl and its plugin lookup read the process's arguments.
	os.Args = append([]string{"kubectl"}, arguments...)
	if _, err := logs.GlogSetter(cmd.GetLogVerbosity(os.Args)); err != nil {
		return err
	}
	util.CheckErr(cli.RunNoErrOutput(cmd.NewDefaultKubectlCommand()))
	return nil
}

func preferLocalCluster(arguments []string) error {
	chosen := slices.ContainsFunc(arguments, func(argument string) bool {
		return strings.HasPrefix(argument, "--kubeconfig")
	})
	if chosen || os.Getenv(clientcmd.RecommendedConfigPathEnvVar) != "" {
		return nil
	}
	// A link there leads to wherever a rootless server has written its kubeconfig.
	own := filepath.Join(datadir.UserConfigDir(), filepath.Base(config.DefaultKubeConfig))
	if os.Geteuid() != 0 && atomicfile.Exists(own) {
		return os.Setenv(clientcmd.RecommendedConfigPathEnvVar, own)
	}
	local, err := os.Open(config.DefaultKubeConfig)
	if err == nil {
		local.Close()
		return os.Setenv(clientcmd.RecommendedConfigPathEnvVar, config.DefaultKubeConfig)
	}
	if _, ownErr := os.Stat(clientcmd.RecommendedHomeFile); errors.Is(err, fs.ErrPermission) && ownErr != nil {
		fmt.Fprintf(os.Stderr, "warning: you may not read %s: "+
			"use %s kubectl, or start the server with --write-kubeconfig-group and --write-kubeconfig-mode 0640\n",
			config.DefaultKubeConfig, shell.SudoSelf())
	}
	return nil
}
