package main

import (
	"fmt"
	"strings"
	"time"
)

// timeLimit is what a shard may take on two cores, once the programs are built.
const timeLimit = 45 * time.Minute

// A suite is a make target, with the folder of its tests.
type suite struct{ name, target, dir string }

type shard struct {
	name string
	suite
	// tests are functions in the suite's folder.
	tests []string
	// part, such as "1/3", takes a share of upstream's specs.
	part string
}

func allShards() []shard {
	conformance := suite{"conformance", "conformance", "conformance"}
	policy := suite{"network-policy", "conformance", "conformance"}
	faults, vm, bench := suite{"faults", "test-faults", "faults"}, suite{"vm", "test-vm", "vm"}, suite{"bench", "bench", "bench"}
	of := func(s suite, name string, tests ...string) shard {
		return shard{name: s.name + "-" + name, suite: s, tests: tests}
	}
	return []shard{
		{"conformance-1", conformance, []string{"TestUpstreamConformance"}, "1/2"},
		{"conformance-2", conformance, []string{"TestUpstreamConformance"}, "2/2"},
		{"network-policy", policy, []string{"TestUpstreamNetworkPolicy"}, "1/1"},
		of(faults, "churn", "TestChurnLeavesNothingBehind"),
		of(faults, "kills", "TestKills"),
		of(faults, "disks", "TestBadDisks", "TestAHealthyStartOnASlowHostLogsNoError"),
		of(faults, "power", "TestPowerCuts"),
		of(faults, "clock", "TestClockJumpsAYearEachWay"),
		of(faults, "partitions", "TestTheCheckerSeesAnomalies", "TestThreeServersStayLinearizable",
			"TestServersAreAwayWhileAnAgentReboots"),
		of(faults, "networks", "TestAddressesOutliveTheirHolder", "TestManyAddressesWithOneServer",
			"TestFlowsCountEachByteOnce"),
		of(faults, "moves", "TestKilledMoveIsFinishedByTheSameCommand", "TestKilledMoveIsRolledBack",
			"TestMoveFromThePreviousMinor", "TestThreeK3sServersMoveWhileWrittenTo"),
		of(faults, "upgrades", "TestUpgradeFromTheLastRelease", "TestDocsOfTheLastRelease", "TestClusterUpgradeOutlastsKills"),
		of(faults, "operations", "TestCARotation", "TestCARotationAndSnapshots", "TestSharedImagesOutliveTheirHolder",
			"TestVolumesComeBackOnABlankHost"),
		of(vm, "install", "TestLifeOfAHost", "TestInstallerAddsStrongSwanThroughSudo", "TestRPMPackage"),
		of(vm, "hosts", "TestMoveFromK3sUnderSystemd", "TestClockIsWrongAtFirstBoot", "TestRootless"),
		of(vm, "backends", "TestEncryptedBackends", "TestMissingPartsAreNamed"),
		of(vm, "networks", "TestWireguardInBothFamilies", "TestIPSecWithCertificates", "TestPodsJoinVLANs"),
		{name: "release", suite: suite{name: "release", target: "test-release"}},
		of(bench, "memory", "BenchmarkCompareMemory"),
		of(bench, "speed", "BenchmarkCompareSpeed", "BenchmarkGovernor"),
		of(bench, "hosts", "BenchmarkSmallHost", "BenchmarkDownload"),
		of(bench, "scale", "BenchmarkScale"),
		of(bench, "features", "BenchmarkAddressFailover", "BenchmarkIdleAddresses", "BenchmarkMove", "BenchmarkFlows"),
	}
}

func findShard(name string) (shard, error) {
	var names []string
	for _, s := range allShards() {
		if s.name == name {
			return s, nil
		}
		names = append(names, s.name)
	}
	return shard{}, fmt.Errorf("there is no shard %q: set NAME to one of %s", name, strings.Join(names, ", "))
}
