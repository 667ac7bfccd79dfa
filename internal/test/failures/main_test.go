//go:build unix

package failures

import (
	"flag"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func TestMain(m *testing.M) {
	testapp.Main((*app).run)
	testserver.IsolateAWS()
	flag.Parse()
	_ = flag.Set("test.parallel", "16") // scenarios mostly wait
	m.Run()
}

// The slowest come first, so that the others run while they wait.
var scenarios = []func(*site){
	aTaskThatKillsItsWorkerIsBuriedAlone,
	aFleetLimitHoldsAcrossKills,
	aStalledConnectionIsReplaced,
	anOutageIsSatOutQuietly,
	lostRepliesLoseNoTask,
	aSpoolOutlivesItsProducer,
	aScheduleTicksOnceAcrossProcesses,
	resourcesLevelOff,

	aKilledWorkersTasksRestart,
	aLongJobKeepsItsLease,
	prefetchedTasksKeepTheirLeases,
	aFrozenWorkersResultIsRefused,
	aDelayOutlastsTheLease,
	stuckJobsFreeTheirSlots,
	anUnknownJobWaitsForANewerWorker,
	aFloodedQueueStarvesNoOther,
	anIdleWorkerStops,
	aPausedWorkerStops,
	aWorkerWithoutItsBrokerStops,
	skewedClocksChangeNothing,

	malformedMessagesAreBuriedWhole,
	uglyErrorsAreCleaned,
	numbersKeepTheirValues,
	bytesComeBackUpToTheLimit,

	processesShareALockedFile,
	aFullDiskRefusesPushes,
	aFullRedisRefusesPushesAndDrains,

	aLostChildFailsItsTree,
	aChildThatRunsTwiceCountsOnce,
	aCrashBeforeTheChildrenLosesNone,
	aUniqueKeyIsFreedHoweverItsTaskEnds,
	racingProducersShareAUniqueKey,
}

func runScenarios(t *testing.T, newBroker func() broker) {
	for _, scenario := range scenarios {
		name := runtime.FuncForPC(reflect.ValueOf(scenario).Pointer()).Name()
		name = name[strings.LastIndex(name, ".")+1:]
		t.Run(strings.ToUpper(name[:1])+name[1:], func(t *testing.T) {
			t.Parallel()
			scenario(newSite(t, newBroker()))
		})
	}
}

func TestSQLite(t *testing.T) {
	t.Parallel()
	runScenarios(t, sqliteBroker)
}

func TestRedis(t *testing.T) {
	t.Parallel()
	runScenarios(t, redisBroker)
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	server := testserver.Postgres(t, testserver.ManyConnections)
	runScenarios(t, func() broker { return postgresBroker(server) })
}

func TestBeanstalkd(t *testing.T) {
	t.Parallel()
	runScenarios(t, beanstalkBroker)
}

func TestSQS(t *testing.T) {
	t.Parallel()
	moto := testserver.Moto(t)
	runScenarios(t, func() broker { return sqsBroker(moto) })
}
