package project

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// Each of these tests builds the whole program anew.
func onlyUnderMake(t *testing.T) {
	t.Helper()
	if os.Getenv("SLMQ_TEST_SERVERS") != "required" {
		t.Skip(`it takes minutes with an empty build cache; "make test" runs it`)
	}
}

// assertWorks has an installed command report its version and do its main job.
func assertWorks(t *testing.T, program, version string) {
	t.Helper()
	dir := t.TempDir()
	if got := run(t, dir, nil, program, "version"); !strings.Contains(got, version) {
		t.Errorf("the version is %q, want %s", got, version)
	}
	run(t, dir, nil, program, "push", "q", "echo", `{"hello":"world"}`)
	if got := run(t, dir, nil, program, "work", "q", "--until-empty", "--", "cat"); !strings.Contains(got, `{"hello":"world"}`) {
		t.Errorf("the job printed %q", got)
	}
}

func TestInstallFromAnArchive(t *testing.T) {
	onlyUnderMake(t)
	dist, name := t.TempDir(), "slmq-v0.0.7-"+runtime.GOOS+"-"+runtime.GOARCH
	run(t, root, []string{"DIST=" + dist, "VERSION=v0.0.7", "PLATFORMS=" + runtime.GOOS + "/" + runtime.GOARCH}, "make", "dist")
	run(t, dist, nil, "shasum", "-c", "SHA256SUMS")
	run(t, dist, nil, "tar", "-xzf", name+".tar.gz")
	assertWorks(t, filepath.Join(dist, name, "slmq"), "v0.0.7")
}

func TestInstallFromAGitURL(t *testing.T) {
	onlyUnderMake(t)
	tree, err := filepath.Abs(root)
	if err != nil {
		t.Fatal(err)
	}
	repository, bin, app := t.TempDir(), t.TempDir(), t.TempDir()
	run(t, repository, nil, "git", "init", "--bare")
	for _, args := range [][]string{{"add", "."}, {"commit", "-m", "Release"}, {"tag", "v0.0.8"}} {
		run(t, tree, []string{"GIT_DIR=" + repository, "GIT_WORK_TREE=" + tree, "GIT_CONFIG_GLOBAL=" + os.DevNull},
			append([]string{"git", "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	}

	// A module cache of its own keeps the made-up version out of the real one,
	// which serves the dependencies.
	goEnv := strings.Fields(run(t, root, nil, "go", "env", "GOMODCACHE", "GOPROXY"))
	env := []string{
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://github.com/slmq/go-slmq",
		"GOPRIVATE=github.com/slmq", "GOSUMDB=off", "GOPROXY=file://" + goEnv[0] + "/cache/download," + goEnv[1],
		"GOMODCACHE=" + t.TempDir(), "GOBIN=" + bin, "GOFLAGS=-trimpath -modcacherw -mod=mod", "CGO_ENABLED=0", "GOWORK=off",
	}
	run(t, app, env, "go", "install", module+"cmd/slmq@v0.0.8")
	assertWorks(t, filepath.Join(bin, "slmq"), "v0.0.8")

	run(t, app, env, "cp", filepath.Join(tree, "examples/quickstart/main.go"), ".")
	run(t, app, env, "go", "mod", "init", "example.com/app")
	run(t, app, env, "go", "get", strings.TrimSuffix(module, "/")+"@v0.0.8")
	if got := run(t, app, env, "go", "run", "."); !strings.Contains(got, "task for bob@example.com: finished") {
		t.Errorf("the quickstart printed %q", got)
	}
}
