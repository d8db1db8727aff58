defaults: [_shared, _self_]
_target_: dshconf.world.local.world.Local
