package server

import (
	"context"

	"github.com/muster-ccm/muster/internal/fleet/profile"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type profileService struct {
	musterv1.UnimplementedBootProfileServiceServer
	profiles profile.Profiles
}

func (s profileService) PutBootProfile(ctx context.Context, req *musterv1.PutBootProfileRequest) (*musterv1.BootProfile, error) {
	return s.profiles.Put(ctx, callerOf(ctx), req)
}

func (s profileService) GetBootProfile(ctx context.Context, req *musterv1.GetBootProfileRequest) (*musterv1.BootProfile, error) {
	return s.profiles.Get(ctx, callerOf(ctx), req)
}

func (s profileService) ListBootProfiles(ctx context.Context, req *musterv1.ListBootProfilesRequest) (*musterv1.ListBootProfilesResponse, error) {
	return s.profiles.List(ctx, callerOf(ctx), req)
}

func (s profileService) DeleteBootProfile(ctx context.Context, req *musterv1.DeleteBootProfileRequest) (*musterv1.BootProfile, error) {
	return s.profiles.Delete(ctx, callerOf(ctx), req)
}
