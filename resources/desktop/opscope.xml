<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-opscope-profile">
    <comment>Opscope profile</comment>
    <sub-class-of type="application/vnd.sqlite3"/>
    <icon name="opscope"/>
    <glob pattern="*.opscope"/>
    <magic priority="60">
      <match type="string" offset="0" value="SQLite format 3">
        <match type="string" offset="68" value="OPSC"/>
      </match>
    </magic>
  </mime-type>
</mime-info>
