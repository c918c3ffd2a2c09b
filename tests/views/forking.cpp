// QProcess starts a child that shares its parent's memory. ThreadSanitizer takes that for a fork,
// and from then on sees neither the accesses nor the locks of the parent's thread. So it gets a
// real fork.
#ifdef __SANITIZE_THREAD__

#include <dlfcn.h>
#include <sched.h>

// The C library declares `clone` with other parameters, so only the linker has this under that
// name.
int clone_apart(int (*start)(void*), void* stack, int flags, void* argument, int* parent_id,
                void* storage, int* child_id) asm("clone");

int clone_apart(int (*start)(void*), void* stack, int flags, void* argument, int* parent_id,
                void* storage, int* child_id) {
    const auto next = reinterpret_cast<decltype(&clone)>(dlsym(RTLD_NEXT, "clone"));
    return next(start, stack, flags & ~CLONE_VM, argument, parent_id, storage, child_id);
}

#endif
