package ledger

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Storage holds the objects that the volume rules read. They are replaced, never changed.
type Storage struct {
	Claims     map[types.NamespacedName]*corev1.PersistentVolumeClaim
	Volumes    map[string]*corev1.PersistentVolume
	Classes    map[string]*storagev1.StorageClass
	Drivers    map[string]*storagev1.CSIDriver
	CSINodes   map[string]*storagev1.CSINode
	Capacities map[types.NamespacedName]*storagev1.CSIStorageCapacity
	// Attachments is keyed by node, then by name.
	Attachments map[string]map[string]*storagev1.VolumeAttachment
}

func newStorage() Storage {
	return Storage{
		Claims:      map[types.NamespacedName]*corev1.PersistentVolumeClaim{},
		Volumes:     map[string]*corev1.PersistentVolume{},
		Classes:     map[string]*storagev1.StorageClass{},
		Drivers:     map[string]*storagev1.CSIDriver{},
		CSINodes:    map[string]*storagev1.CSINode{},
		Capacities:  map[types.NamespacedName]*storagev1.CSIStorageCapacity{},
		Attachments: map[string]map[string]*storagev1.VolumeAttachment{},
	}
}

// Claim returns a claim, or nil.
func (s *Storage) Claim(namespace, name string) *corev1.PersistentVolumeClaim {
	return s.Claims[types.NamespacedName{Namespace: namespace, Name: name}]
}

func (s *Storage) apply(object metav1.Object, gone bool) {
	key := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
	switch o := object.(type) {
	case *corev1.PersistentVolumeClaim:
		set(s.Claims, key, o, gone)
	case *corev1.PersistentVolume:
		set(s.Volumes, o.Name, o, gone)
	case *storagev1.StorageClass:
		set(s.Classes, o.Name, o, gone)
	case *storagev1.CSIDriver:
		set(s.Drivers, o.Name, o, gone)
	case *storagev1.CSINode:
		set(s.CSINodes, o.Name, o, gone)
	case *storagev1.CSIStorageCapacity:
		set(s.Capacities, key, o, gone)
	case *storagev1.VolumeAttachment:
		put(s.Attachments, o.Spec.NodeName, o.Name, o, gone)
	}
}
