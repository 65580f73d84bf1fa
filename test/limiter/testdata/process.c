// Several processes, and what the limiter must leave as it was. Each GPU has a limit of 1024 MiB.
#include "check.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

NVML_WRAPPED(DECLARE_EXPORT)
int nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device);

static CUdeviceptr p;

// Returns once the child has called ready.
static int ready_fd;
static void ready(void) { IS(write(ready_fd, "", 1), 1); }

static pid_t spawn(void (*child)(void)) {
	int ends[2];
	char byte = 0;
	IS(pipe(ends), 0);
	pid_t pid = fork();
	if (pid == 0) {
		ready_fd = ends[1];
		use_device(0);
		child();
		_exit(0);
	}
	close(ends[1]);
	IS(read(ends[0], &byte, 1), 1);
	close(ends[0]);
	return pid;
}

static void end(pid_t pid) {
	int status = 0;
	IS(kill(pid, SIGKILL), 0);
	IS(waitpid(pid, &status, 0), pid);
	IS(WIFSIGNALED(status), 1);
}

static void hold(void) {
	OK(cuMemAlloc_v2(&p, 600 * MIB));
	// A child that outlives it must not keep its slot alive.
	if (fork() == 0) {
		close(STDOUT_FILENO), close(STDERR_FILENO), sleep(2);
		_exit(0);
	}
	ready();
	pause();
}

static void a_killed_holder_frees_its_memory_at_once(void) {
	pid_t holder = spawn(hold);
	use_device(0);
	IS(free_mib(), 424);
	REFUSED(cuMemAlloc_v2(&p, 600 * MIB));
	end(holder);
	IS(free_mib(), 1024);
}

static void churn(void) {
	ready();
	for (unsigned i = 0;; i++)
		if (cuMemAlloc_v2(&p, (i % 3 ? 300 : 700) * MIB) == CUDA_SUCCESS && free_mib() >= 0)
			cuMemFree_v2(p);
}

static void a_thousand_kills_leave_no_hang_and_no_leak(void) {
	use_device(0);
	unsigned seed = 1;
	for (int i = 0; i < 500; i++) {
		pid_t a = spawn(churn), b = spawn(churn);
		usleep((unsigned)rand_r(&seed) % 300);
		end(a);
		end(b);
		OK(cuMemAlloc_v2(&p, 1024 * MIB));
		OK(cuMemFree_v2(p));
	}
}

static atomic_int *counts;

static void race(void) {
	ready();
	for (int wins = 0; wins < 300;) {
		if (cuMemAlloc_v2(&p, 600 * MIB) != CUDA_SUCCESS)
			continue;
		wins++;
		IS(++*counts, 1);
		sched_yield();
		--*counts;
		OK(cuMemFree_v2(p));
	}
}

static void racers_never_pass_together(void) {
	counts = mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	for (int i = 0; i < 4; i++)
		spawn(race);
	for (int i = 0, status = 0; i < 4; i++)
		IS(wait(&status) > 0 && status == 0, 1);
}

static void a_child_neither_counts_nor_frees_its_parents_memory(void) {
	use_device(0);
	OK(cuMemAlloc_v2(&p, 400 * MIB));
	pid_t child = spawn(hold);
	IS(free_mib(), 24);
	end(child);
	IS(free_mib(), 624);
}

static void look(void) {
	IS(free_mib() > 0, 1);
	ready();
	pause();
}

static void a_process_that_lost_its_lock_is_counted_again(void) {
	use_device(0);
	OK(cuMemAlloc_v2(&p, 600 * MIB));
	for (int fd = 3; fd < 64; fd++)
		if (lseek(fd, 0, SEEK_CUR) > 1 << 30)
			close(fd);
	pid_t newcomer = spawn(look);
	REFUSED(cuMemAlloc_v2(&p, 600 * MIB));
	IS(free_mib(), 424);
	end(newcomer);
}

static void nvml_first_and_renumbered_gpus_share_one_account(void) {
	nvmlDevice_t second = NULL;
	nvmlMemory_v2_t v2 = {0};
	nvmlMemory_t v1 = {0};
	IS(setenv("CUDA_VISIBLE_DEVICES", "1", 1), 0);
	OK(nvmlDeviceGetHandleByIndex_v2(1, &second));
	OK(nvmlDeviceGetMemoryInfo(second, &v1));
	use_device(0);
	OK(cuMemAlloc_v2(&p, 600 * MIB));
	REFUSED(cuMemAlloc_v2(&p, 600 * MIB));
	OK(nvmlDeviceGetMemoryInfo_v2(second, &v2));
	IS(v1.total, 1024 * MIB);
	IS(v2.used, 600 * MIB);
	IS(v2.reserved + v2.free + v2.used, v2.total);
	IS(v2.total, 1024 * MIB);
}

static void umask_signals_and_errno_stay_as_they_were(void) {
	umask(027);
	use_device(0);
	errno = EDOM;
	REFUSED(cuMemAlloc_v2(&p, 2048 * MIB));
	IS(errno, EDOM);
	IS(umask(0), 027);
	IS(signal(SIGUSR1, SIG_IGN) == SIG_DFL && signal(SIGUSR2, SIG_IGN) == SIG_DFL, 1);
}

static void lookups_find_the_wrappers_and_are_otherwise_unchanged(void) {
	void *driver = dlopen("libcuda.so.1", RTLD_NOW), *found = NULL;
	IS(dlsym(driver, "cuMemAlloc_v2") == (void *)cuMemAlloc_v2, 1);
	IS(dlsym(RTLD_DEFAULT, "cuMemAlloc_v2") == (void *)cuMemAlloc_v2, 1);
	OK(cuGetProcAddress("cuMemAllocAsync", &found, 12000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM));
	IS(found == (void *)cuMemAllocAsync_ptsz, 1);
	for (int i = 0; i < 2; i++)
		IS(dlsym(RTLD_NEXT, "getppid") == (void *)getppid && !dlerror(), 1);
	IS(!dlsym(driver, "cuNoSuchThing") && dlerror(), 1);

	int (*finds_itself)(void) = (int (*)(void))dlsym(dlopen(getenv("PLUGIN"), RTLD_NOW | RTLD_LOCAL), "finds_itself");
	IS(finds_itself && finds_itself(), 1);

	OK(cuGetProcAddress("cuMemAlloc", &found, 99000, 0));
	IS(setenv("GPUSLICE_LIMITER_STRICT", "1", 1), 0);
	IS(cuGetProcAddress("cuMemAlloc", &found, 99000, 0), CUDA_ERROR_NOT_FOUND);
}

int main(int argc, char **argv) {
	(void)argc;
	return run_test((struct test[]){TEST(a_killed_holder_frees_its_memory_at_once) TEST(a_thousand_kills_leave_no_hang_and_no_leak)
	                                    TEST(racers_never_pass_together) TEST(a_child_neither_counts_nor_frees_its_parents_memory)
	                                        TEST(a_process_that_lost_its_lock_is_counted_again) TEST(nvml_first_and_renumbered_gpus_share_one_account)
	                                            TEST(umask_signals_and_errno_stay_as_they_were)
	                                                TEST(lookups_find_the_wrappers_and_are_otherwise_unchanged){0}}, argv[1]);
}
