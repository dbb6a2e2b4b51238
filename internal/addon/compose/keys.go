package compose

import "strings"

// A shape is what a key's value must look like, once compose-go has expanded its short form.
type shape string

const (
	scalar  shape = "a single value"
	words   shape = "a string or a list of strings, with quotes around numbers"
	list    shape = "a list of single values"
	pairs   shape = "a mapping of single values, or a list of NAME=value"
	mapping shape = "a mapping of key: value lines"
	items   shape = "a list"
	// meaningless keys concern only Docker's own tools, and docs/compose.md lists them.
	meaningless shape = "anything"
)

// knownKeys returns all the keys that a section's entries may have. In a path, * is a name and [] an item.
func knownKeys(s section) map[string]shape {
	keys := map[string]shape{}
	add := func(of shape, under, names string) {
		for name := range strings.FieldsSeq(names) {
			keys[join(under, name)] = of
		}
	}
	switch s {
	case topLevel:
		add(scalar, "", "name include.[].project_directory x-knarr.strategy x-knarr.namespace x-knarr.node")
		add(words, "include.[]", "path env_file")
		add(items, "", "include")
		add(mapping, "", "x-knarr")
		add(meaningless, "", "version")
	case volumes:
		add(scalar, "", "name external driver x-knarr.size x-knarr.storageClass")
		add(scalar, "driver_opts", "type o device")
		add(mapping, "", "driver_opts x-knarr")
		add(pairs, "", "labels")
	case networks:
		add(scalar, "", "name external driver internal")
		add(meaningless, "", "attachable labels enable_ipv6")
	case configs, secrets:
		add(scalar, "", "name external file environment content")
		add(pairs, "", "labels")
	case services:
		add(scalar, "", `image container_name hostname restart scale user working_dir tty stdin_open init privileged
			read_only network_mode pid ipc platform runtime pull_policy stop_grace_period stop_signal shm_size cpus
			mem_limit mem_reservation extends.service extends.file logging.driver`)
		add(words, "", "command entrypoint dns dns_search tmpfs healthcheck.test")
		add(list, "", "cap_add cap_drop security_opt group_add dns_opt expose links profiles networks.*.aliases")
		add(pairs, "", "environment labels annotations sysctls extra_hosts deploy.labels")
		add(items, "", "ports volumes env_file configs secrets devices")
		add(mapping, "", "extends healthcheck logging logging.options depends_on depends_on.* networks networks.* deploy")
		add(scalar, "healthcheck", "interval timeout retries start_period start_interval disable")
		add(scalar, "depends_on.*", "condition restart required")
		add(scalar, "ports.[]", "target published host_ip protocol app_protocol")
		add(scalar, "env_file.[]", "path required")
		add(scalar, "configs.[]", "source target mode")
		add(scalar, "secrets.[]", "source target mode")
		add(scalar, "devices.[]", "source target permissions")
		add(mapping, "volumes.[]", "bind volume tmpfs")
		add(scalar, "volumes.[]", `type source target read_only bind.create_host_path bind.propagation bind.selinux
			volume.nocopy volume.subpath tmpfs.size`)
		add(mapping, "deploy", "resources resources.limits resources.reservations restart_policy update_config")
		add(scalar, "deploy", `mode replicas resources.limits.cpus resources.limits.memory resources.reservations.cpus
			resources.reservations.memory restart_policy.condition restart_policy.max_attempts update_config.order`)
		add(meaningless, "", `attach develop ports.[].name ports.[].mode volumes.[].consistency networks.*.priority
			networks.*.gw_priority logging.options.max-size logging.options.max-file logging.options.compress
			deploy.restart_policy.delay deploy.restart_policy.window`)
	}
	return keys
}

// refusal says why a key that is not known cannot carry over, and what to do.
func refusal(s section, pattern string) string {
	last := pattern[strings.LastIndexByte(pattern, '.')+1:]
	switch {
	case s == topLevel && !strings.HasPrefix(pattern, "x-knarr") && !strings.HasPrefix(pattern, "include"):
		return "knarr knows no such top-level key: a Compose file has services, volumes, networks, configs and secrets"
	case strings.HasPrefix(pattern, "x-knarr.") && s == topLevel:
		return "there is no such setting: use strategy, namespace or node"
	case strings.HasPrefix(pattern, "x-knarr."):
		return "there is no such setting: use size or storageClass"
	}
	switch last {
	case "build":
		return "knarr builds no images: build and push the image, name it in image, and remove this key"
	case "ipam", "ipv4_address", "ipv6_address", "link_local_ips", "mac_address":
		return "pods get their addresses from the cluster: remove it, and use the services' names"
	case "ulimits", "pids_limit", "pids", "memswap_limit", "mem_swappiness", "oom_score_adj", "oom_kill_disable":
		return "Kubernetes cannot set this for one container: remove it"
	case "cpu_shares", "cpu_quota", "cpu_period", "cpu_count", "cpu_percent", "cpuset":
		return "Kubernetes has no such limit: use cpus, or deploy.resources"
	case "volumes_from":
		return "pods cannot borrow another's mounts: list the volumes in both services"
	case "external_links":
		return "a service of another project is called SERVICE.PROJECT: use that name, and remove this key"
	case "placement":
		return "knarr does not read Swarm's constraints: name a node in x-knarr.node, or add a nodeSelector in a patch"
	case "uid", "gid":
		return "the file belongs to root: remove this key, and give a mode that lets the container read it"
	}
	return "knarr cannot carry this key over: check its spelling, or remove it"
}
