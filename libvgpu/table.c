#include "table.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_BITS = 8 };
static struct entry *first_buckets[1 << FIRST_BITS];
static struct entry **buckets = first_buckets;
static unsigned bits = FIRST_BITS;
static size_t count;
static uint64_t serial;

static struct entry **bucket(uint64_t key) { return &buckets[(key * 0x9e3779b97f4a7c15) >> (64 - bits)]; }

static void link_in(struct entry *entry) {
	entry->next = *bucket(entry->key);
	*bucket(entry->key) = entry;
}

// With no memory to grow, the chains just get longer.
static void grow(void) {
	KEEP_ERRNO;
	size_t size = (size_t)1 << bits;
	struct entry **old = buckets, **larger = calloc(2 * size, sizeof(struct entry *));
	if (!larger)
		return;
	buckets = larger;
	bits++;
	for (size_t i = 0; i < size; i++) {
		for (struct entry *e = old[i], *next = NULL; e; e = next) {
			next = e->next;
			link_in(e);
		}
	}
	if (old != first_buckets)
		free(old);
}

void table_put(struct entry *entry) {
	if (++count > (size_t)1 << bits)
		grow();
	entry->serial = ++serial;
	link_in(entry);
}

static struct entry **link_to(enum kind kind, uint64_t key) {
	struct entry **link = bucket(key);
	while (*link && ((*link)->key != key || (*link)->kind != kind))
		link = &(*link)->next;
	return link;
}

struct entry *table_find(enum kind kind, uint64_t key) { return *link_to(kind, key); }

struct entry *table_take(enum kind kind, uint64_t key) {
	struct entry **link = link_to(kind, key), *entry = *link;
	if (entry) {
		*link = entry->next;
		entry->next = NULL;
		count--;
	}
	return entry;
}

struct entry *table_sift(bool (*visit)(struct entry *, void *), void *argument) {
	struct entry *removed = NULL;
	for (size_t i = 0; i < (size_t)1 << bits; i++) {
		for (struct entry **link = &buckets[i], *entry = NULL; (entry = *link);) {
			if (!visit(entry, argument)) {
				link = &entry->next;
				continue;
			}
			*link = entry->next;
			entry->next = removed;
			removed = entry;
			count--;
		}
	}
	return removed;
}

uint64_t table_serial(void) { return serial; }

// The entries aren't freed: that would copy the parent's pages for nothing.
void table_forget(void) {
	memset(first_buckets, 0, sizeof first_buckets);
	buckets = first_buckets;
	bits = FIRST_BITS;
	count = 0;
}
