add_subdirectory(sessions)

set(rooms)
foreach(room base formats hub text sampling chat constraint models cpu sessions)
  if(TARGET dunnock_${room})
    list(APPEND rooms dunnock_${room})
  endif()
endforeach()
dunnock_room(engine USES ${rooms})
