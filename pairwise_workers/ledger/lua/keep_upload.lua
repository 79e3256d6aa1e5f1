-- An upload is still going on. Returns 0 if the run is gone.
load_run()
if state.status == 'uploading' then set_expiry() end
return state.status and 1 or 0
